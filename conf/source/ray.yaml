_target_: ray
actors: 2  # each steps env.num_envs copies
address: null  # a cluster's head as HOST:PORT, or auto; null starts a Ray on this machine
colocate: false  # put every actor on the learner's node
asynchronous: auto  # collect while the learner learns; auto does so for agents that allow stale data
queue: 2  # the most chunks that an actor may be ahead by, when asynchronous
cpus: 1  # that a cluster sets aside for each actor
gpus: 0  # for each actor, or a share of one; with 0 it sees none
threads: auto  # for each actor's policy; auto is 1, or the learner's for a lone synchronous actor
restarts: 3  # how often in a row one actor is replaced before the run stops
timeout: 660  # seconds of silence after which an actor counts as dead, best above env.timeout; null is never
wait: 300  # seconds to wait for room in the cluster
