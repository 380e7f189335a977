_target_: logs
id: logs
graph: ???  # the graph file
data: ???  # one file of logs, or a list of them
