# Slurm warns this shell before the time limit. The run then saves itself, and exits with 75.
trap 'warned=1; woken=1; [ "$run" ] && kill -USR1 "$run"' USR1
warned= run=

requeue() {
    # The last task of an array has the array's own id, by which Slurm would requeue every task.
    job=$SLURM_JOB_ID
    [ "$job" = "$SLURM_ARRAY_JOB_ID" ] && job+=_$SLURM_ARRAY_TASK_ID
    scontrol requeue "$job"
    exit
}

launch() {
    [ "$warned" ] && requeue
    "$@" &
    run=$!
    while woken=; wait "$run"; status=$?; [ "$woken" ]; do :; done
    run=
    # A warning during start-up kills the run, which has then lost nothing.
    if [ "$status" -eq 75 ] || { [ "$warned" ] && [ "$status" -gt 3 ]; }; then
        requeue
    fi
    return "$status"
}
