# A speech recognizer in the manner of Deep Speech 2: convolutions over a spectrogram, then bidirectional GRUs.
name: gru_speech
dtype: fp16
dims: {batch: 32, frames: 400, hidden: 512, letters: 29}
inputs:
  spectrogram: [batch, 1, 161, frames]
blocks:
  conv_bn:
    params: [kernel, stride]
    nodes:
      - {op: conv, name: conv, out_channels: 32, kernel_size: [kernel, 11], stride: [2, stride],
         padding: [(kernel - 1) / 2, 5], bias: false}
      - {op: batch_norm, name: bn}
      - {op: relu}
nodes:
  - {block: conv_bn, name: first, kernel: 41, stride: 2}
  - {block: conv_bn, name: second, kernel: 21, stride: 1}
  - {op: transpose, perm: [3, 0, 1, 2]}
  - {op: flatten, start_dim: 2}
  - {op: gru, name: gru, hidden_size: hidden, num_layers: 3, bidirectional: true}
  - {op: linear, out_features: letters}
  - {op: log_softmax, name: log_odds, dim: -1}
