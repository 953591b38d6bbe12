# ResNet-50 v1.5, as in torchvision: the stride is on the 3x3 convolution.
name: resnet50
dtype: bf16
dims: {batch: 64}
inputs:
  image: [batch, 3, 224, 224]
blocks:
  conv_bn:
    params: [width, kernel, stride]
    nodes:
      - {op: conv, name: conv, out_channels: width, kernel_size: kernel, stride: stride,
         padding: (kernel - 1) / 2, bias: false}
      - {op: batch_norm, name: bn}
  branch:
    params: [width, stride]
    nodes:
      - {block: conv_bn, name: reduce, width: width, kernel: 1, stride: 1}
      - {op: relu}
      - {block: conv_bn, name: spatial, width: width, kernel: 3, stride: stride}
      - {op: relu}
      - {block: conv_bn, name: expand, width: 4 * width, kernel: 1, stride: 1}
  residual:
    params: [width]
    nodes:
      - {block: branch, name: branch, width: width, stride: 1}
      - {op: add, inputs: [branch, input]}
      - {op: relu}
  stage:
    params: [width, stride, depth]
    nodes:
      - {block: branch, name: branch, width: width, stride: stride}
      - {block: conv_bn, name: shortcut, inputs: [input], width: 4 * width, kernel: 1, stride: stride}
      - {op: add, inputs: [branch, shortcut]}
      - {op: relu}
      - {block: residual, name: residual, width: width, repeat: depth - 1}
nodes:
  - {block: conv_bn, name: stem, width: 64, kernel: 7, stride: 2}
  - {op: relu}
  - {op: max_pool, kernel_size: 3, stride: 2, padding: 1}
  - {block: stage, name: stage1, width: 64, stride: 1, depth: 3}
  - {block: stage, name: stage2, width: 128, stride: 2, depth: 4}
  - {block: stage, name: stage3, width: 256, stride: 2, depth: 6}
  - {block: stage, name: stage4, width: 512, stride: 2, depth: 3}
  - {op: global_avg_pool}
  - {op: flatten}
  - {op: linear, name: logits, out_features: 1000}
