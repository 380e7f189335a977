address: null  # the cluster's head as HOST:PORT, or auto; by default a Ray on this machine alone
gpus_per_job: auto  # such as 0.25; auto is a GPU for each of a job's learners, if it would use any
cpus_per_job: 1  # and so its threads
jobs: null  # jobs at a time; by default as many as the cluster has room for
timeout: null  # seconds that a job may take on one node, compiling aside
retries: 3  # how often a job may lose its node and go on elsewhere
files: []  # files and folders that jobs read, other than those that their config names
