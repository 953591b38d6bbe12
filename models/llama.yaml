# A Llama-style decoder of 200 million parameters, as transformers' LlamaForCausalLM. --dim makes it larger.
name: llama
dtype: bf16
dims: {batch: 8, seq: 512, vocabulary: 32000, hidden: 1024, heads: 16, kv_heads: 4, wide: 2816, layers: 12}
inputs:
  tokens: {shape: [batch, seq], dtype: int64}
blocks:
  to_heads:
    params: [count]
    nodes:
      - {op: linear, name: linear, out_features: count * hidden / heads, bias: false}
      - {op: reshape, shape: [batch, seq, count, hidden / heads]}
      - {op: transpose, perm: [0, 2, 1, 3]}
  layer:
    nodes:
      - {op: rms_norm, name: before_attention}
      - {block: to_heads, name: q, count: heads}
      - {op: rotary_embedding, name: turned_q}
      - {block: to_heads, name: k, inputs: before_attention, count: kv_heads}
      - {op: rotary_embedding, name: turned_k}
      - {block: to_heads, name: v, inputs: before_attention, count: kv_heads}
      - {op: attention, name: attention, inputs: [turned_q, turned_k, v], is_causal: true}
      - {op: transpose, perm: [0, 2, 1, 3]}
      - {op: flatten, start_dim: 2}
      - {op: linear, name: project, out_features: hidden, bias: false}
      - {op: add, name: attended, inputs: [input, project]}
      - {op: rms_norm, name: before_mlp}
      - {op: linear, name: gate, out_features: wide, bias: false}
      - {op: silu, name: open}
      - {op: linear, name: up, inputs: before_mlp, out_features: wide, bias: false}
      - {op: mul, inputs: [open, up]}
      - {op: linear, name: down, out_features: hidden, bias: false}
      - {op: add, inputs: [attended, down]}
nodes:
  - {op: embedding, name: words, num_embeddings: vocabulary, embedding_dim: hidden}
  - {block: layer, name: decoder, repeat: layers}
  - {op: rms_norm}
  - {op: linear, name: logits, out_features: vocabulary, bias: false}
