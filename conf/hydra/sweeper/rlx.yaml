_target_: hydra_plugins.rlx_sweeper.Sweeper
params: null  # swept keys, as in {agent.lr: "1e-3,1e-4", seed: range(5)}
dry_run: false
