# MobileNetV2 at width 1.0, as in torchvision.
name: mobilenet_v2
dtype: bf16
dims: {batch: 64}
inputs:
  image: [batch, 3, 224, 224]
blocks:
  conv_bn:
    params: [width, kernel, stride, groups]
    nodes:
      - {op: conv, name: conv, out_channels: width, kernel_size: kernel, stride: stride,
         padding: (kernel - 1) / 2, groups: groups, bias: false}
      - {op: batch_norm, name: bn}
  inverted:
    params: [hidden, width, stride]
    nodes:
      - {block: conv_bn, name: expand, width: hidden, kernel: 1, stride: 1, groups: 1}
      - {op: relu6}
      - {block: conv_bn, name: depthwise, width: hidden, kernel: 3, stride: stride, groups: hidden}
      - {op: relu6}
      - {block: conv_bn, name: project, width: width, kernel: 1, stride: 1, groups: 1}
  residual:
    params: [width]
    nodes:
      - {block: inverted, name: branch, hidden: 6 * width, width: width, stride: 1}
      - {op: add, inputs: [branch, input]}
  stage:
    params: [incoming, width, stride, depth]
    nodes:
      - {block: inverted, name: entry, hidden: 6 * incoming, width: width, stride: stride}
      - {block: residual, name: residual, width: width, repeat: depth - 1}
nodes:
  - {block: conv_bn, name: stem, width: 32, kernel: 3, stride: 2, groups: 1}
  - {op: relu6}
  - {block: conv_bn, name: depthwise, width: 32, kernel: 3, stride: 1, groups: 32}
  - {op: relu6}
  - {block: conv_bn, name: project, width: 16, kernel: 1, stride: 1, groups: 1}
  - {block: stage, name: stage1, incoming: 16, width: 24, stride: 2, depth: 2}
  - {block: stage, name: stage2, incoming: 24, width: 32, stride: 2, depth: 3}
  - {block: stage, name: stage3, incoming: 32, width: 64, stride: 2, depth: 4}
  - {block: stage, name: stage4, incoming: 64, width: 96, stride: 1, depth: 3}
  - {block: stage, name: stage5, incoming: 96, width: 160, stride: 2, depth: 3}
  - {block: stage, name: stage6, incoming: 160, width: 320, stride: 1, depth: 1}
  - {block: conv_bn, name: head, width: 1280, kernel: 1, stride: 1, groups: 1}
  - {op: relu6}
  - {op: global_avg_pool}
  - {op: flatten}
  - {op: dropout, p: 0.2}
  - {op: linear, name: logits, out_features: 1000}
