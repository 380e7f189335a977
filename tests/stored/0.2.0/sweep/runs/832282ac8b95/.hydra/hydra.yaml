hydra:
  run:
    dir: .
  sweep:
    dir: .
    subdir: .
  launcher:
    gpus: null
    per_gpu: 1
    jobs: 1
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
  mode: MULTIRUN
  searchpath: []
  callbacks: {}
  output_subdir: null
  overrides:
    hydra:
    - hydra.launcher.jobs=1
    - hydra.mode=MULTIRUN
    task:
    - agent=ppo
    - ++agent.rollout_steps=16
    - ++agent.epochs=1
    - ++agent.batch_size=16
    - ++network.hidden=[2]
    - ++steps=64
    - ++eval.every=32
    - ++checkpoint.every=32
    - ++compile=false
    - ++tracking.enabled=false
    - ++eval.episodes=2
    - ++checkpoint.keep=1
    - ++seed=0,1
    - ++sweep_dir='sweep'
  job:
    name: rlx
    chdir: null
    override_dirname: ++agent.batch_size=16,++agent.epochs=1,++agent.rollout_steps=16,++checkpoint.every=32,++checkpoint.keep=1,++compile=false,++eval.episodes=2,++eval.every=32,++network.hidden=[2],++seed=0,1,++steps=64,++sweep_dir='sweep',++tracking.enabled=false,agent=ppo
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
    output_dir: ???
    choices:
      experiment: null
      search: null
      experiment@_global_: null
      callback: null
      agent: ppo
      memory: rollout
      network: small
      env: gymnasium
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
