recipe:
  type: fiud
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
fast_paths:
- onnx_int8
data:
  type: synthetic_faces
  max_skipped: 0.05
  intended: []
  crop: detect
  degrade:
    blur: 0.2
    dark: 0.2
    occlusion: 0.1
    low_resolution: 0.1
    motion_blur: 0.0
    glare: 0.0
    compression: 0.0
    seed: 0
  pitch_sign: 1
  yaw_sign: 1
  people: 6
  images_per_person: 16
  seed: 0
test_data: {}
split:
  val: 0.15
  test: 0.2
  seed: 0
  allow_shared: false
  folds:
  fold:
factors:
- type: illumination
- type: sharpness
- type: geometry
- type: head_pose
- type: eyes
- type: iris
teacher:
  type: lightgbm
  trees: 10
  lr: 0.03
  leaves: 15
  min_leaf: 3
student:
  type: timm
  size: 32
  gaze_dropout: 0.2
  pretrained: false
  weights:
  model: test_efficientnet
gaze_model:
train:
  epochs: 25
  batch_size: 8
  lr: 0.001
  weight_decay: 1e-05
  warmup_epochs: 0.5
  clip_norm:
augment:
  flip: true
  shift: 0.06
  zoom: 0.12
  colour: 0.2
  degrade:
distillation:
  stage1:
    epochs: 1
    lr: 0.001
    backbone_lr: 0.0002
  stage2:
    epochs: 2
    lr: 0.001
    backbone_lr: 0.0001
  loss:
    gaze: 1.0
    distill: 0.5
    rank: 0.3
    auxiliary: 0.1
    rank_errors: 0.0
    likelihood: 0.0
    margin: 0.1
    unit_deg: 10.0
  degraded_copies: 1
  degrade:
    blur: 0.3
    dark: 0.3
    occlusion: 0.2
    low_resolution: 0.15
    motion_blur: 0.0
    glare: 0.0
    compression: 0.0
    seed: 0
  model_factors: false
  without_face: no_target
coverage: 0.9
baselines: []
metrics:
- type: angular_error
- type: spearman
- type: ause
- type: kept_error
  keep: 0.8
