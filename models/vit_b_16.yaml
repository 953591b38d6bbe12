# ViT-B/16, as in torchvision.
name: vit_b_16
dtype: bf16
dims: {batch: 64, hidden: 768, heads: 12, layers: 12}
inputs:
  image: [batch, 3, 224, 224]
blocks:
  to_heads:
    nodes:
      - {op: reshape, shape: [batch, -1, heads, hidden / heads]}
      - {op: transpose, perm: [0, 2, 1, 3]}
  layer:
    nodes:
      - {op: layer_norm, eps: 1e-6}
      - {op: linear, name: qkv, out_features: 3 * hidden}
      - {op: split, name: parts, dim: 2, sizes: [hidden, hidden, hidden]}
      - {block: to_heads, name: q, inputs: parts.0}
      - {block: to_heads, name: k, inputs: parts.1}
      - {block: to_heads, name: v, inputs: parts.2}
      - {op: attention, name: attention, inputs: [q, k, v]}
      - {op: transpose, perm: [0, 2, 1, 3]}
      - {op: flatten, start_dim: 2}
      - {op: linear, name: project, out_features: hidden}
      - {op: add, name: attended, inputs: [input, project]}
      - {op: layer_norm, eps: 1e-6}
      - {op: linear, name: up, out_features: 4 * hidden}
      - {op: gelu}
      - {op: linear, name: down, out_features: hidden}
      - {op: add, inputs: [attended, down]}
nodes:
  - {op: conv, name: patches, out_channels: hidden, kernel_size: 16, stride: 16}
  - {op: flatten, start_dim: 2}
  - {op: transpose, name: patch_tokens, perm: [0, 2, 1]}
  - {op: parameter, name: class_token, shape: [1, 1, hidden]}
  - {op: expand, name: class_tokens, shape: [batch, 1, hidden]}
  - {op: concat, name: tokens, inputs: [class_tokens, patch_tokens], dim: 1}
  - {op: parameter, name: positions, shape: [1, 197, hidden]}
  - {op: add, inputs: [tokens, positions]}
  - {block: layer, name: encoder, repeat: layers}
  - {op: layer_norm, eps: 1e-6}
  - {op: slice, dim: 1, end: 1}
  - {op: flatten}
  - {op: linear, name: logits, out_features: 1000}
