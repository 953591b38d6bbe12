# U-Net with padded convolutions and batch norm, for two classes.
name: unet
dtype: bf16
dims: {batch: 8, side: 256}
inputs:
  image: [batch, 3, side, side]
blocks:
  conv_bn_relu:
    params: [width]
    nodes:
      - {op: conv, name: conv, out_channels: width, kernel_size: 3, padding: 1, bias: false}
      - {op: batch_norm, name: bn}
      - {op: relu}
  down:
    params: [width]
    nodes:
      - {op: max_pool, kernel_size: 2}
      - {block: conv_bn_relu, name: layer, width: width, repeat: 2}
  up:
    params: [width]
    inputs: [coarse, skip]
    nodes:
      - {op: conv_transpose, name: enlarge, out_channels: width, kernel_size: 2, stride: 2}
      - {op: concat, inputs: [skip, enlarge], dim: 1}
      - {block: conv_bn_relu, name: layer, width: width, repeat: 2}
nodes:
  - {block: conv_bn_relu, name: level1, width: 64, repeat: 2}
  - {block: down, name: level2, width: 128}
  - {block: down, name: level3, width: 256}
  - {block: down, name: level4, width: 512}
  - {block: down, name: bottom, width: 1024}
  - {block: up, name: up4, inputs: [bottom, level4], width: 512}
  - {block: up, name: up3, inputs: [up4, level3], width: 256}
  - {block: up, name: up2, inputs: [up3, level2], width: 128}
  - {block: up, name: up1, inputs: [up2, level1], width: 64}
  - {op: conv, name: logits, out_channels: 2, kernel_size: 1}
