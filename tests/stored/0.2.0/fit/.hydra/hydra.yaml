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
    - env=logs
    - agent=likelihood
    - ++env.graph='graph.yaml'
    - ++env.data=['logs.npz']
    - ++compile=false
    - ++tracking.enabled=false
    - ++network.hidden=[2]
    - ++checkpoint.keep=1
    - ++steps=20
    - ++eval.every=10
    - ++agent.rollout_steps=10
    - ++agent.members=2
    - ++agent.horizon=2
    - ++run_dir='fit'
  job:
    name: rlx
    chdir: null
    override_dirname: ++agent.horizon=2,++agent.members=2,++agent.rollout_steps=10,++checkpoint.keep=1,++compile=false,++env.data=['logs.npz'],++env.graph='graph.yaml',++eval.every=10,++network.hidden=[2],++run_dir='fit',++steps=20,++tracking.enabled=false,agent=likelihood,env=logs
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
      experiment@_global_: null
      callback: null
      agent: likelihood
      memory: windows
      network: node
      env: logs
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
