hydra:
  run:
    dir: .
  sweep:
    dir: .
    subdir: .
  launcher:
    gpus: null
    per_gpu: 1
    jobs: null
    timeout: null
  sweeper:
    _target_: hydra_plugins.rlx_sweeper.Sweeper
    params: null
    dry_run: false
  help:
    app_name: ${hydra.job.name}
    header: '${hydra.help.app_name} is powered by Hydra.

      '
    footer: 'Powered by Hydra (https://hydra.cc)

      Use --hydra-help to view Hydra specific help

      '
    template: '${hydra.help.header}

      == Configuration groups ==

      Compose your configuration from those groups (group=option)


      $APP_CONFIG_GROUPS


      == Config ==

      Override anything in the config (foo.bar=value)


      $CONFIG


      ${hydra.help.footer}

      '
  hydra_help:
    template: 'Hydra (${hydra.runtime.version})

      See https://hydra.cc for more info.


      == Flags ==

      $FLAGS_HELP


      == Configuration groups ==

      Compose your configuration from those groups (For example, append hydra/job_logging=disabled
      to command line)


      $HYDRA_CONFIG_GROUPS


      Use ''--cfg hydra'' to Show the Hydra config.

      '
    hydra_help: ???
  hydra_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  job_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  env: {}
  mode: RUN
  searchpath: []
  callbacks: {}
  output_subdir: null
  overrides:
    hydra:
    - hydra.mode=RUN
    task:
    - experiment@_global_=ppo_graph
    - env=graph
    - ++env.model='fit'
    - ++env.control=valve
    - ++env.reward='reward.py'
    - ++compile=false
    - ++tracking.enabled=false
    - ++network.hidden=[2]
    - ++checkpoint.keep=1
    - ++env.num_envs=8
    - ++agent.rollout_steps=8
    - ++agent.batch_size=32
    - ++agent.epochs=1
    - ++steps=128
    - ++pretrain.updates=2
    - ++eval.every=64
    - ++eval.episodes=8
    - ++env.horizon=6
    - ++run_dir='controller'
  job:
    name: rlx
    chdir: null
    override_dirname: ++agent.batch_size=32,++agent.epochs=1,++agent.rollout_steps=8,++checkpoint.keep=1,++compile=false,++env.control=valve,++env.horizon=6,++env.model='fit',++env.num_envs=8,++env.reward='reward.py',++eval.episodes=8,++eval.every=64,++network.hidden=[2],++pretrain.updates=2,++run_dir='controller',++steps=128,++tracking.enabled=false,env=graph,experiment@_global_=ppo_graph
    id: ???
    num: ???
    config_name: config
    env_set: {}
    env_copy: []
    config:
      override_dirname:
        kv_sep: '='
        item_sep: ','
        exclude_keys: []
  runtime:
    version: 1.3.8
    version_base: '1.3'
    cwd: .
    config_sources:
    - path: hydra.conf
      schema: pkg
      provider: hydra
    - path: rlx.conf
      schema: pkg
      provider: main
    - path: ''
      schema: structured
      provider: schema
    output_dir: .
    choices:
      experiment: null
      search: null
      experiment@_global_: ppo_graph
      callback: null
      agent: ppo
      memory: rollout
      network: small
      env: graph
      hydra/env: default
      hydra/callbacks: null
      hydra/job_logging: none
      hydra/hydra_logging: none
      hydra/hydra_help: default
      hydra/help: default
      hydra/sweeper: rlx
      hydra/launcher: slots
      hydra/output: default
  verbose: false
