defaults:
  - _self_
  - env: gymnasium
  - network: auto
  - memory: rollout
  - source: local
  - agent: ppo
  - callback: null  # any number, as in callback=[plateau,time_limit]
  - experiment@_global_: null  # the preset that applies when neither env nor agent is given
  - search: null
  - own_config  # a config.yaml in your own conf folder
  - experiment: null
  - override hydra/sweeper: rlx
  - override hydra/launcher: slots
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

steps: 100000  # env steps, all copies together; the last rollout is completed
episodes: null  # end after this many training episodes
stop:
  return: null  # end once a periodic evaluation reaches this return
seed: 0
name: null  # the run's name in MLflow
run_dir: null  # by default outputs/<env>/<agent>/<time>-<id>
sweep_dir: null  # by default outputs/sweeps/<time>-<id>
init_from: null  # start from this run's weights
dataset: null  # a Minari dataset to learn from: its folder, or its id on this machine
pretrain:
  updates: 0  # updates on the dataset before the first env step

device: auto  # cpu, cuda or cuda:N; auto takes a GPU for large updates
learner:
  devices: 1  # GPUs of this machine that share each update, from `device` on
threads: auto  # by the size of the update
compile: auto  # true, false, or auto: whenever possible
precision: auto  # fp32, or bf16 for the update's wide matmuls; auto is fp32
log_level: info  # debug, info, warning or error
log_every: auto  # steps between rows of metrics; auto is a hundredth of the run
profile: false  # write a time split and a torch profiler trace
callback: {}

eval:
  every: auto  # steps between evaluations; auto is a tenth of the run, null is never
  episodes: 10  # for each periodic evaluation
  final_episodes: null  # for the final score; by default eval.episodes
  num_envs: 10  # the most env copies to evaluate on
  max_steps: null  # cut episodes here; by default the env's time limit, or else 10,000
  seed: 1000000  # the final score's episodes have this seed and those after it
  metric: return  # what makes a checkpoint the best: return, length, or a number in the env's last info
  select: best  # the checkpoint to score and export: best or last

checkpoint:
  every: auto  # steps; auto is a tenth of the run or 10 minutes, null is only on ending
  keep: 2  # how many to keep for resuming

tracking:
  enabled: true
  uri: null  # by default MLFLOW_TRACKING_URI, or else outputs/mlflow.db
  experiment: ${env.id}
  tags: {}
  tensorboard: false  # also write TensorBoard events, in the run folder
  metrics: ["*"]  # glob patterns for what goes to MLflow and TensorBoard

# rlx makes its folders itself, once the config has been checked.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: .
    subdir: .
  job:
    name: rlx
