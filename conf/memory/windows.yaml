_target_: windows
