# Which temporal block? Without the input `motion`, so that only the block can see change.
#   gazeflow ablate examples/atari_head_attention.yaml --set data.path=.../atari_head/recordings.csv
extends: atari_head.yaml
split: {folds: 3}
inputs: []
ablate:
  variants:
    divided: {}
    joint: {temporal: joint}
    joint, no preference: {temporal: {type: joint, same_place: false}}
    gru: {temporal: gru}
    none: {temporal: none, mask: causal}
  seeds: [42, 123, 456]
