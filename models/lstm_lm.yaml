# A two-layer LSTM language model with tied embeddings, and its loss.
name: lstm_lm
dtype: fp16
dims: {batch: 64, seq: 35, vocabulary: 10000, hidden: 1024}
inputs:
  tokens: {shape: [seq, batch], dtype: int64}
  targets: {shape: [seq, batch], dtype: int64}
nodes:
  - {op: embedding, name: words, num_embeddings: vocabulary, embedding_dim: hidden}
  - {op: dropout, p: 0.5}
  - {op: lstm, name: lstm, hidden_size: hidden, num_layers: 2, dropout: 0.5}
  - {op: dropout, p: 0.5}
  - {op: linear, name: logits, out_features: vocabulary, weight: words}
  - {op: cross_entropy, name: loss, inputs: [logits, targets], dim: -1}
