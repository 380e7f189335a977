# What keys mean, for docs/reference.md. A key that is not here has the comment beside it in conf/.
any:
  schedules: how float settings change as the run goes on, each under its own name
  schedules.NAME.to: the value that it moves to
  schedules.NAME.over: the share of the run that the move takes
  schedules.NAME.after: the share of the run for which the configured value holds
  schedules.NAME.points: "[share of the run, value] pairs, in place of to, over and after"
  schedules.NAME.shape: the way from one value to the next; constant jumps at the end
  schedules.NAME.power: of a polynomial shape
run:
  seed: decides the first weights and every random draw of training
  stop.return: end once a periodic evaluation reaches this return
  threads: torch's threads; auto goes by the size of the update
  log_level: how much is printed
  run_dir: the run's folder; by default outputs/<env>/<agent>/<time>-<id>
  sweep_dir: a sweep's folder; by default outputs/sweeps/<time>-<id>
  eval.episodes: episodes in each periodic evaluation
  eval.final_episodes: episodes in the final score; by default eval.episodes
  checkpoint.every: steps between checkpoints; auto is a tenth of the run or 10 minutes, null is only on ending
  tracking.enabled: mirror the run to MLflow
  tracking.uri: the MLflow store; by default MLFLOW_TRACKING_URI, or else outputs/mlflow.db
  tracking.experiment: the MLflow experiment
  tracking.tags: tags for the MLflow run
search:
  sampler: how trials are chosen
  trials: how many settings to try
  confirm_seeds: the fresh seeds on which the best trials run again
env:
  id: the env's name in Gymnasium, or module:Name-v0 for one of your own
  num_envs: copies that step together
  kwargs: arguments for the env
  workers: subprocesses to share the copies among; 0 keeps them in this process
  image_layout: "the order of an image's axes; or one for each leaf, as in {obs.camera: chw}"
  max_episode_steps: replaces the env's own time limit
  wrappers: Gymnasium wrappers, innermost first, each with any arguments
  action_repeat: env steps for each action
env=atari:
  size: the height and width of a frame
  grayscale: one channel in place of three
  frame_stack: frames in an observation
  fire_reset: start a game with FIRE, where it has that
  full_action_space: all 18 actions, in place of the game's own
  workers: threads to share the copies among; 0 is one
env=graph:
  id: names the run's folder and its MLflow experiment
  starts: the logged rows that episodes start from; auto trains from any, and scores from each trajectory's first if there are 20
  members: the half of the ensemble to train in; the other half scores
  penalty: taken off the reward for disagreement and for steps outside the logs, in spreads of the logged reward
  training: false is the env as evaluation has it, with no penalty
env=logs:
  id: names the run's folder and its MLflow experiment
agent:
  lr: the learning rate
  gamma: the discount
  batch_size: rows in each update
  rollout_steps: steps of each env copy between rounds of updates
  max_grad_norm: clip the gradient to this norm
  optimizer: what takes the gradient steps
  adam_beta1: the decay of Adam's mean gradient
  adam_beta2: the decay of Adam's mean squared gradient
  adam_eps: added to Adam's divisor
  rmsprop_decay: the decay of RMSprop's mean squared gradient
  rmsprop_eps: added to RMSprop's divisor
  momentum: for rmsprop and sgd
  weight_decay: pulls weights towards zero
  normalize_obs: scale observations by their running mean and spread, inside the policy
  normalize_reward: scale the rewards that are learned from by the running spread of the return
  clip_reward: a bound on the rewards that are learned from
  exploration: the noise on actions while training; own is the agent's usual kind
  noise_every: steps between draws of gsde's or parameter noise's weights
  epochs: passes over each rollout
  updates: updates in each round
  warmup: random steps before learning starts
  n_step: rewards to sum before bootstrapping
  tau: how far the targets move towards the networks; 1 is a copy
  target_every: env steps between moves of the targets; null moves them after each update
  offline: take no env steps, and learn from the dataset alone
  epsilon: the chance of a random action
  exploit: what epsilon exploration does when it takes no random action
  noise: the scale of gaussian, ou or parameter noise; bounded actions span [-1, 1]
  noise_theta: the share of ou noise that each step forgets
  gae_lambda: 0 trusts the critic, and 1 the rewards
  clip: how far from 1 the ratio of new to old probability counts
  value_coef: the weight of the critic's loss
  entropy_coef: the weight of the entropy bonus
  normalize_advantage: scale each batch's advantages to a mean of 0 and a spread of 1
  log_std: where the log of a Gaussian's spread, or of gsde's, starts
  distribution: the policy's distribution over Box actions
  components: Gaussians in a mixture
  double: the network chooses the next action, and the target values it
  dueling: separate outputs for the state's value and the actions' advantages
  margin: by how much a demonstrated action's value must beat the others
  margin_coef: the weight of the margin loss
  learn_temperature: adjust the temperature towards the target entropy
  target_entropy: the entropy that a learned temperature aims at; auto is minus the number of action elements
  critics: how many there are; the target takes the lowest
  policy_delay: critic updates for each of the actor
  target_noise: the scale of the noise on the target's action
  target_noise_clip: the bound on that noise
  target_kl: the most that an update may change the policy
  action: the constant, in the env's units, or by leaf; null is the value nearest zero
  epsilon_spread: the last actor's last env copy has epsilon to the power of 1 plus this; the first has epsilon
  trace_clip: the most that an importance ratio counts for in the trace that carries errors back
  trace_lambda: 0 trusts the critic, and 1 the rewards
  kwargs: more arguments for the algorithm, under SB3's names
  policy_kwargs: more arguments for SB3's policy
  vecnormalize.clip_obs: the bound on normalised observations
  vecnormalize.clip_reward: the bound on normalised rewards
  vecnormalize.epsilon: added to each variance
  vecnormalize.gamma: the discount of the return that scales rewards; by default the agent's
  vecnormalize.keys: the observation leaves to normalise; by default every Box that is not an image
  members: networks in the ensemble, for each half of the logs
  rollout_coef: the weight of the error over a window of the simulator's own predictions
  networks: other networks for single nodes, as in +network@agent.networks.outflow=gru
  adversarial_coef: the weight of the judge's verdict on sampled rollouts
  judge_width: the width of the judge's layers
agent=likelihood: &fitting
  batch_size: windows of the logs in each update, for each member
  rollout_steps: updates between chances to stop
agent=adversarial: *fitting
network:
  hidden: the widths of the last dense layers
  activation: follows each dense layer and convolution
  slope: of leaky_relu below zero
  init: how the first weights are drawn
  layer_norm: normalise each hidden layer
  convs: each convolution's channels, kernel and stride; auto is the Nature CNN, or a smaller one under 36 pixels
  embedding_width: the width of those embeddings
  recurrent: a recurrent layer between the encoders and the dense layers
  recurrent_width: its width
  layers: the layers after the streams have joined
  N.type: the kind of layer, which decides the keys that it takes
  N.size: its width or channels
  N.kernel: the side of its window or patch
  N.stride: by default 1 for conv, and the kernel for pool
  N.padding: added at each edge
  N.activation: by default the network's
  N.slope: by default the network's
  N.init: by default the network's
  N.mode: max or mean for pool; layer or rms for norm
  N.rate: the share that dropout drops
  N.heads: of attention
  N.layers: those inside a residual layer
memory:
  share: the share of each batch that comes from the dataset
  beta: how much of the bias of priorities the importance weights undo
  prioritized: draw by error, as memory=prioritized does
  goal: any goal that the episode reached from that row on, or its final one
memory=hindsight:
  share: the share of the rows that get another goal
callback:
  patience: end after this many periodic evaluations without a gain
  seconds: end after this long collecting and learning, resumes included
source:
  actors: how many collect, each with env.num_envs copies
  cpus: the cores that a cluster sets aside for each actor
hydra/launcher:
  gpus: the GPUs to use, such as "0,1"; by default every visible one
  gpus_per_job: GPUs for each job, or a share such as 0.25; auto is one for each of its learners, if it would use any
  cpus_per_job: the cores set aside for each job, and so its threads
