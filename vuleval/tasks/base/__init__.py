"""What every task is made of. A new task is a new folder beside this one."""
