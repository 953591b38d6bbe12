# ResNet-18 with 3-D convolutions over video clips, as in torchvision.
name: r3d_18
dtype: bf16
dims: {batch: 16}
inputs:
  clip: [batch, 3, 16, 112, 112]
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
      - {block: conv_bn, name: first, width: width, kernel: 3, stride: stride}
      - {op: relu}
      - {block: conv_bn, name: second, width: width, kernel: 3, stride: 1}
  residual:
    params: [width]
    nodes:
      - {block: branch, name: branch, width: width, stride: 1}
      - {op: add, inputs: [branch, input]}
      - {op: relu}
  stage:
    params: [width]
    nodes:
      - {block: branch, name: branch, width: width, stride: 2}
      - {block: conv_bn, name: shortcut, inputs: [input], width: width, kernel: 1, stride: 2}
      - {op: add, inputs: [branch, shortcut]}
      - {op: relu}
      - {block: residual, name: residual, width: width}
nodes:
  - {op: conv, name: stem, out_channels: 64, kernel_size: [3, 7, 7], stride: [1, 2, 2], padding: [1, 3, 3],
     bias: false}
  - {op: batch_norm}
  - {op: relu}
  - {block: residual, name: stage1, width: 64, repeat: 2}
  - {block: stage, name: stage2, width: 128}
  - {block: stage, name: stage3, width: 256}
  - {block: stage, name: stage4, width: 512}
  - {op: global_avg_pool}
  - {op: flatten}
  - {op: linear, name: logits, out_features: 400}
