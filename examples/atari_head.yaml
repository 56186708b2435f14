# ECOGaze on human gaze: Atari-HEAD (Zhang et al., 2020) as a video table. It is screen gaze, not head-mounted.
#   gazeflow run examples/atari_head.yaml --set data.path=.../atari_head/recordings.csv
extends: ../specs/ego.yaml
data: video_table
frames: {stride: 4}
encoder: {depth: 3}
inputs: [{type: motion, channels: 8}]
train: {epochs: 5}
