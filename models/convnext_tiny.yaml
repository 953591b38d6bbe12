# ConvNeXt-T, as in torchvision, without stochastic depth.
name: convnext_tiny
dtype: bf16
dims: {batch: 64}
inputs:
  image: [batch, 3, 224, 224]
blocks:
  channel_norm:
    nodes:
      - {op: transpose, perm: [0, 2, 3, 1]}
      - {op: layer_norm, name: norm, eps: 1e-6}
      - {op: transpose, perm: [0, 3, 1, 2]}
  residual:
    params: [width]
    nodes:
      - {op: conv, name: depthwise, out_channels: width, kernel_size: 7, padding: 3, groups: width}
      - {op: transpose, perm: [0, 2, 3, 1]}
      - {op: layer_norm, name: norm, eps: 1e-6}
      - {op: linear, name: up, out_features: 4 * width}
      - {op: gelu}
      - {op: linear, name: down, out_features: width}
      - {op: parameter, name: layer_scale, shape: [width]}
      - {op: mul, inputs: [down, layer_scale]}
      - {op: transpose, name: branch, perm: [0, 3, 1, 2]}
      - {op: add, inputs: [input, branch]}
  stage:
    params: [width, depth]
    nodes:
      - {block: channel_norm, name: entry}
      - {op: conv, name: downsample, out_channels: width, kernel_size: 2, stride: 2}
      - {block: residual, name: residual, width: width, repeat: depth}
nodes:
  - {op: conv, name: stem, out_channels: 96, kernel_size: 4, stride: 4}
  - {block: channel_norm, name: stem_norm}
  - {block: residual, name: stage1, width: 96, repeat: 3}
  - {block: stage, name: stage2, width: 192, depth: 3}
  - {block: stage, name: stage3, width: 384, depth: 9}
  - {block: stage, name: stage4, width: 768, depth: 3}
  - {op: global_avg_pool}
  - {op: flatten}
  - {op: layer_norm, eps: 1e-6}
  - {op: linear, name: logits, out_features: 1000}
