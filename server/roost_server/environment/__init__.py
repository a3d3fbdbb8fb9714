"""What a user brings to each machine that roost runs for them: plain variables and dotfiles."""
