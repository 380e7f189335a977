template_name:
  _target_: template_name
  smoothing: 0.9
  stop_at: null  # end the run once the smoothed return reaches this
