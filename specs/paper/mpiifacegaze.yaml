# gazeflow run specs/paper/mpiifacegaze.yaml --set data.path=FOLDER
extends: eth_xgaze.yaml
data: mpiifacegaze
split: {folds: leave_one_out}
