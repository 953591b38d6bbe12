# Eleven of ResNet's convolutions side by side, each with its own input and all three passes.
name: resnet_layers
dims: {batch: 32}
inputs:
  x1: {shape: [batch, 2048, 7, 7], requires_grad: true}
  x2: {shape: [batch, 512, 28, 28], requires_grad: true}
  x3: {shape: [batch, 512, 28, 28], requires_grad: true}
  x4: {shape: [batch, 512, 28, 28], requires_grad: true}
  x5: {shape: [batch, 256, 14, 14], requires_grad: true}
  x6: {shape: [batch, 256, 14, 14], requires_grad: true}
  x7: {shape: [batch, 1024, 14, 14], requires_grad: true}
  x8: {shape: [batch, 1024, 14, 14], requires_grad: true}
  x9: {shape: [batch, 1024, 14, 14], requires_grad: true}
  x10: {shape: [batch, 512, 7, 7], requires_grad: true}
  x11: {shape: [batch, 512, 7, 7], requires_grad: true}
nodes:
  - {op: conv, name: layer1, inputs: x1, out_channels: 512, kernel_size: 1, bias: false}
  - {op: conv, name: layer2, inputs: x2, out_channels: 128, kernel_size: 1, bias: false}
  - {op: conv, name: layer3, inputs: x3, out_channels: 1024, kernel_size: 1, stride: 2, bias: false}
  - {op: conv, name: layer4, inputs: x4, out_channels: 256, kernel_size: 1, stride: 2, bias: false}
  - {op: conv, name: layer5, inputs: x5, out_channels: 256, kernel_size: 3, padding: 1, bias: false}
  - {op: conv, name: layer6, inputs: x6, out_channels: 1024, kernel_size: 1, bias: false}
  - {op: conv, name: layer7, inputs: x7, out_channels: 256, kernel_size: 1, bias: false}
  - {op: conv, name: layer8, inputs: x8, out_channels: 2048, kernel_size: 1, stride: 2, bias: false}
  - {op: conv, name: layer9, inputs: x9, out_channels: 512, kernel_size: 1, stride: 2, bias: false}
  - {op: conv, name: layer10, inputs: x10, out_channels: 512, kernel_size: 3, padding: 1, bias: false}
  - {op: conv, name: layer11, inputs: x11, out_channels: 2048, kernel_size: 1, bias: false}
