# The horizon and attention tables on Atari-HEAD. The reference has no look-ahead.
#   gazeflow ablate examples/atari_head_ablation.yaml --set data.path=.../atari_head/recordings.csv
extends: atari_head.yaml
ablate:
  variants:
    divided, H=0: {mask.horizon: 0}
    divided, H=3: {}
    divided, H=6: {mask.horizon: 6}
    joint, H=3: {temporal: joint}
    gru, H=3: {temporal: gru}
    none: {temporal: none, mask: causal}
  seeds: [42, 123, 456]
