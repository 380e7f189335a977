# @package _global_
# Optuna's tree-structured Parzen estimator.
hydra:
  mode: MULTIRUN

eval:
  every: auto  # pruning needs evaluations early and often

search:
  sampler: tpe
  trials: 50
  seeds: 1  # runs that each trial averages
  prune: true  # stop a trial whose evaluations are under the median of finished trials
  confirm: 3  # how many of the best trials to run again
  confirm_seeds: 5  # on this many fresh seeds
  batch: 4  # trials at a time, with a launcher other than the default
