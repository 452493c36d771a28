out: null # a new dated folder under runs/
plugins: [] # your own .py files or modules, which register their parts
progress: true
trainer:
  accelerator: auto # cpu or gpu
  devices: 1 # processes, joined by DDP; auto takes every GPU
  strategy: auto # or ddp, which is what several devices always use
  precision: auto # bf16-mixed where the hardware has it, else 32
