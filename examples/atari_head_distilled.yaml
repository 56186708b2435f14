# Does the example's small network gain from a larger one's heatmaps? Run atari_head_large.yaml first.
#   gazeflow ablate examples/atari_head_distilled.yaml --set data.path=.../recordings.csv --set distil_from=runs/atari_head_large
extends: atari_head.yaml
mask: causal
ablate:
  variants:
    labels: {distil_from: null}
    distilled: {}
  seeds: [42, 123, 456]
