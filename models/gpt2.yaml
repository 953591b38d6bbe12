# GPT-2 small, as transformers' GPT2Model. For logits, add a last node:
#   {op: linear, out_features: 50257, bias: false, weight: words}
name: gpt2
dtype: bf16
dims: {batch: 32, seq: 128, hidden: 768, heads: 12, layers: 12}
inputs:
  tokens: {shape: [batch, seq], dtype: int64}
blocks:
  to_heads:
    nodes:
      - {op: reshape, shape: [batch, -1, heads, hidden / heads]}
      - {op: transpose, perm: [0, 2, 1, 3]}
  layer:
    nodes:
      - {op: layer_norm}
      - {op: linear, name: qkv, out_features: 3 * hidden}
      - {op: split, name: parts, dim: 2, sizes: [hidden, hidden, hidden]}
      - {block: to_heads, name: q, inputs: parts.0}
      - {block: to_heads, name: k, inputs: parts.1}
      - {block: to_heads, name: v, inputs: parts.2}
      - {op: attention, name: attention, inputs: [q, k, v], is_causal: true, dropout: 0.1}
      - {op: transpose, perm: [0, 2, 1, 3]}
      - {op: flatten, start_dim: 2}
      - {op: linear, name: project, out_features: hidden}
      - {op: dropout, name: context, p: 0.1}
      - {op: add, name: attended, inputs: [input, context]}
      - {op: layer_norm}
      - {op: linear, name: up, out_features: 4 * hidden}
      - {op: gelu, approximate: tanh}
      - {op: linear, name: down, out_features: hidden}
      - {op: dropout, name: mixed, p: 0.1}
      - {op: add, inputs: [attended, mixed]}
nodes:
  - {op: embedding, name: words, num_embeddings: 50257, embedding_dim: hidden}
  - {op: parameter, name: positions, shape: [1024, hidden]}
  - {op: slice, name: used_positions, dim: 0, end: seq}
  - {op: add, inputs: [words, used_positions]}
  - {op: dropout, p: 0.1}
  - {block: layer, name: decoder, repeat: layers}
  - {op: layer_norm, name: hidden_states}
