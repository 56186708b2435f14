# ECOGaze on generated video, scaled down to run anywhere. It downloads DINOv2's weights and nothing else.
recipe: ego
data: synthetic_ego              # or {type: video_table, path: recordings.csv}
frames: {stride: 3}
encoder: {type: dinov2, size: 112, depth: 6}   # for the whole encoder, depth: null
decoder: {width: 32, layers: 2, heads: 2, context: 8}
temporal: divided                # gru, joint, none
mask: {type: lookahead, horizon: 3}   # causal, exact_horizon
glf: dot                         # cross_attention, none
head: {temperature: 2, subgrid: 2}
loss: {window: 16}
train: {epochs: 6, batch_size: 2, lr: 3.0e-3, warmup_epochs: 0.5, clip_norm: 1}
metrics: [f1, auc, aae, likelihood_gain, confidence]
seed: 42
