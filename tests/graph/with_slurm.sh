#!/usr/bin/env bash
# Runs a command while a one-node Slurm cluster is up on loopback, and stops the cluster afterwards.
# Needs root, and Debian's slurmctld, slurmd, slurm-client and munge.
set -euo pipefail
home=$(mktemp -d)
chmod 755 "$home"
mkdir "$home/state" "$home/spool"
daemons=()
stop() {
    scancel --user=root 2>/dev/null || true
    kill "${daemons[@]}" 2>/dev/null || true
    wait
    rm -rf "$home"
}
trap stop EXIT

export SLURM_CONF=$home/slurm.conf GAZEFLOW_TEST_SLURM=1
host=$(hostname -s)
cat > "$SLURM_CONF" <<CONF
ClusterName=gazeflow
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$home/munge.socket,cred_expire=5
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
GresTypes=gpu
NodeName=$host NodeAddr=127.0.0.1 CPUs=4 Gres=gpu:v100:1,gpu:a100:1
PartitionName=main Nodes=ALL Default=YES State=UP
CONF
# Two pretended cards, for Slurm to hand out.
cat > "$home/gres.conf" <<CONF
Name=gpu Type=v100 File=/dev/null
Name=gpu Type=a100 File=/dev/zero
CONF

head -c 1024 /dev/urandom > "$home/munge.key"
chmod 600 "$home/munge.key"
munged --foreground --force --socket="$home/munge.socket" --key-file="$home/munge.key" \
    --pid-file="$home/munge.pid" --seed-file="$home/munge.seed" > "$home/munge.log" 2>&1 &
daemons+=($!)
for _ in $(seq 50); do [ -S "$home/munge.socket" ] || sleep 0.1; done
for daemon in slurmctld slurmd; do
    $daemon -D > "$home/$daemon.log" 2>&1 &
    daemons+=($!)
done
for _ in $(seq 60); do
    [ "$(sinfo --noheader --format=%t 2>/dev/null)" = idle ] && break
    sleep 0.5
done
[ "$(sinfo --noheader --format=%t)" = idle ] || { tail -n 20 "$home"/*.log; exit 1; }
"$@"
