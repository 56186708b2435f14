# gazeflow run specs/paper/gaze360.yaml --set data.path=FOLDER
extends: eth_xgaze.yaml
data: gaze360
