# VGG-16 without batch norm, as in torchvision.
name: vgg16
dtype: bf16
dims: {batch: 64}
inputs:
  image: [batch, 3, 224, 224]
blocks:
  conv_relu:
    params: [width]
    nodes:
      - {op: conv, name: conv, out_channels: width, kernel_size: 3, padding: 1}
      - {op: relu}
  stage:
    params: [width, depth]
    nodes:
      - {block: conv_relu, name: layer, width: width, repeat: depth}
      - {op: max_pool, kernel_size: 2}
  dense:
    nodes:
      - {op: linear, name: linear, out_features: 4096}
      - {op: relu}
      - {op: dropout, p: 0.5}
nodes:
  - {block: stage, name: stage1, width: 64, depth: 2}
  - {block: stage, name: stage2, width: 128, depth: 2}
  - {block: stage, name: stage3, width: 256, depth: 3}
  - {block: stage, name: stage4, width: 512, depth: 3}
  - {block: stage, name: stage5, width: 512, depth: 3}
  - {op: adaptive_avg_pool, output_size: 7}
  - {op: flatten}
  - {block: dense, name: classifier, repeat: 2}
  - {op: linear, name: logits, out_features: 1000}
