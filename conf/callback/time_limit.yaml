time_limit:
  _target_: time_limit
  seconds: 3600  # of collecting and learning, resumes included
