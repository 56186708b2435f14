recipe:
  type: ego
seed: 42
compute:
  device: cpu
  precision: auto
  devices: 1
  nodes: 1
  compile: false
  inference_batch: 64
  checkpoint_seconds: 60.0
resamples: 20
fast_paths: []
data:
  type: synthetic_ego
  max_skipped: 0.05
  intended: []
  time_offset: 0.0
  subsets:
  videos: 4
  seconds: 3.0
  seed: 0
test_data: {}
split:
  val: 0.15
  test: 0.2
  seed: 0
  allow_shared: false
frames:
  stride: 3
  phases: 1
  protocol: recordings
  cache: true
encoder:
  type: dinov3
  size: 48
  pretrained: false
  weights:
  model: test_vit
decoder:
  width: 16
  layers: 2
  heads: 2
  context: 4
temporal:
  type: divided
mask:
  type: lookahead
  horizon: 2
glf:
  type: dot
head:
  temperature: 2.0
  subgrid: 1
loss:
  student: 1.0
  distill: 1.0
  teacher: 1.0
  direction: prediction_first
  burn_in: 4
augment:
  flip: false
  crop: 1.0
train:
  epochs: 10
  batch_size: 4
  lr: 0.003
  weight_decay: 0.05
  warmup_epochs: 5.0
  clip_norm:
baselines: []
metrics:
- type: f1
- type: auc
- type: aae
- type: likelihood_gain
- type: confidence
