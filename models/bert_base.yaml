# BERT base with its pooler, as transformers' BertModel, without an attention mask.
name: bert_base
dtype: bf16
dims: {batch: 32, seq: 128, hidden: 768, heads: 12, layers: 12}
inputs:
  tokens: {shape: [batch, seq], dtype: int64}
  segments: {shape: [batch, seq], dtype: int64}
blocks:
  to_heads:
    nodes:
      - {op: linear, name: linear, out_features: hidden}
      - {op: reshape, shape: [batch, seq, heads, hidden / heads]}
      - {op: transpose, perm: [0, 2, 1, 3]}
  project_and_add:
    inputs: [input, residual]
    nodes:
      - {op: linear, name: linear, out_features: hidden}
      - {op: dropout, name: branch, p: 0.1}
      - {op: add, inputs: [branch, residual]}
      - {op: layer_norm, name: norm, eps: 1e-12}
  layer:
    nodes:
      - {block: to_heads, name: q}
      - {block: to_heads, name: k, inputs: input}
      - {block: to_heads, name: v, inputs: input}
      - {op: attention, name: attention, inputs: [q, k, v], dropout: 0.1}
      - {op: transpose, perm: [0, 2, 1, 3]}
      - {op: flatten, name: context, start_dim: 2}
      - {block: project_and_add, name: attended, inputs: [context, input]}
      - {op: linear, name: up, out_features: 4 * hidden}
      - {op: gelu, name: active}
      - {block: project_and_add, name: down, inputs: [active, attended]}
nodes:
  - {op: embedding, name: words, num_embeddings: 30522, embedding_dim: hidden}
  - {op: embedding, name: types, inputs: segments, num_embeddings: 2, embedding_dim: hidden}
  - {op: parameter, name: positions, shape: [512, hidden]}
  - {op: slice, name: used_positions, dim: 0, end: seq}
  - {op: add, inputs: [words, types, used_positions]}
  - {op: layer_norm, eps: 1e-12}
  - {op: dropout, p: 0.1}
  - {block: layer, name: encoder, repeat: layers}
  - {op: slice, dim: 1, end: 1}
  - {op: flatten}
  - {op: linear, name: pooler, out_features: hidden}
  - {op: tanh, name: pooled}
outputs: [encoder, pooled]
