# What do short training windows cost a decoder of the paper's depth, which streams with 42 past frames?
#   gazeflow ablate examples/atari_head_reach.yaml --set data.path=.../atari_head/recordings.csv
extends: atari_head.yaml
split: {folds: 3}
decoder: {layers: 6}
mask: {horizon: 5}
ablate:
  variants:
    whole reach: {}
    short windows: {loss: {window: 8, burn_in: 4, run_out: 5}, train.batch_size: 4}
