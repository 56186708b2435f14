# ECOGaze at the paper's size, scored by GLC's protocol so that it can be compared with published tables.
# gazeflow run specs/paper/egtea.yaml --set data.path=FOLDER
recipe: ego
data: egtea
frames: {stride: 8, protocol: glc}
encoder: {type: dinov3, size: 224}
decoder: {width: 384, layers: 6, heads: 6, context: 8}
temporal: divided
mask: {type: lookahead, horizon: 5}
glf: dot
head: {temperature: 2}
train: {epochs: 25, batch_size: 16, lr: 1.0e-4, weight_decay: 0.05, warmup_epochs: 5}
baselines: [glc]
