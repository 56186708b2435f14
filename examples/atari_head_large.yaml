# A network of about four times the example's work a frame, for atari_head_distilled.yaml to learn from.
#   gazeflow run examples/atari_head_large.yaml --set data.path=.../atari_head/recordings.csv
extends: atari_head.yaml
frames: {phases: 2}
encoder: {depth: 12}
inputs: [{type: motion, channels: 16}]
decoder: {width: 128, layers: 3, heads: 4}
mask: causal
train: {epochs: 4, lr: 1.0e-3, average: 0.99}
