# How much future helps? Each of the 14 recordings is tested once. The reference has no look-ahead.
#   gazeflow ablate examples/atari_head_horizon.yaml --set data.path=.../atari_head/recordings.csv
extends: atari_head.yaml
split: {folds: 3}
ablate:
  vary:
    mask.horizon: [0, 3, 6]
  seeds: [42, 123, 456]
