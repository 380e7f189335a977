gpus: null  # such as "0,1"; by default every visible GPU
per_gpu: 1  # jobs on each GPU at a time
jobs: null  # jobs at a time; without GPUs, by default one for each core
timeout: null  # seconds that a job may take, compiling aside
