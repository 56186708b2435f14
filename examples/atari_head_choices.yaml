# What raises the score? Each variant changes one thing. Choose by `f1_val`.
#   gazeflow ablate examples/atari_head_choices.yaml --set data.path=.../atari_head/recordings.csv
extends: atari_head.yaml
mask: causal
ablate:
  variants:
    the example: {}
    no motion: {inputs: []}
    own heatmaps: {inputs: [{type: motion, channels: 8}, heatmaps]}
    finer head: {head.subgrid: 4}
    all phases: {frames.phases: 4, train.epochs: 2}
    averaged weights: {train.average: 0.99}
    longer: {train.epochs: 10}
    whole encoder: {encoder.depth: null}
    last block trained: {tune_encoder.blocks: 1, frames.cache: false}
