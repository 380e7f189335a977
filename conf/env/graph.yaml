_target_: graph
id: graph
model: ???  # the run of an `rlx fit`
control: ???  # the node that is the action, or a list of them
reward: ???  # the reward file
graph: null  # another graph file for the controller
num_envs: 256
horizon: auto  # steps in an episode; auto is a usual trajectory's length up to 200, or 100 if there are few and it fits
starts: auto  # any logged row, or each trajectory's first; auto trains from any, and scores from the first if there are 20
members: first  # train with those fitted on the first half of the logs, and score with the others; or second or all
penalty: 1.0  # for disagreement and for steps outside the logs, in spreads of the logged reward
rate_limit: null  # the most that a control may change in one step: a number, or by node
tunable: {}  # values for tunable nodes; by default the logged ones
allow_unexplored: false  # train even if the logs cannot tell the action's effect
