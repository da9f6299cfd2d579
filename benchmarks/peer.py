"""The peer: transformers' BART in eager PyTorch, text only, at the size of our FT."""

import torch
import transformers

from benchmarks.workloads import BEAMS, SEARCH_STEPS, TARGETS, TEXT, Work


def work(workload: str, batch_size: int, vocab_size: int) -> Work:
  device = "cuda" if torch.cuda.is_available() else "cpu"
  config = transformers.BartConfig(
    vocab_size=vocab_size,
    d_model=512,
    encoder_layers=4,
    decoder_layers=4,
    encoder_attention_heads=8,
    decoder_attention_heads=8,
    encoder_ffn_dim=2048,
    decoder_ffn_dim=2048,
    activation_function="relu",
  )
  model = transformers.BartForConditionalGeneration(config).to(device)
  text, summary = (
    torch.randint(4, vocab_size, (batch_size, length), device=device)
    for length in (TEXT, TARGETS)
  )
  optimizer = torch.optim.Adam(model.parameters(), 1.5e-4, fused=True)
  steps = 1 if device == "cpu" else 20

  def train() -> float:
    for _ in range(steps):
      with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
        loss = model(input_ids=text, labels=summary, use_cache=False).loss
      optimizer.zero_grad()
      loss.backward()
      torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
      optimizer.step()
    return loss.item()

  def search() -> torch.Tensor:
    lengths = {"min_new_tokens": SEARCH_STEPS, "max_new_tokens": SEARCH_STEPS}
    return model.generate(text, num_beams=BEAMS, **lengths).cpu()

  if workload == "train":
    model.train()
    return Work(train, steps * batch_size)
  model.eval().to(torch.bfloat16 if device == "cuda" else torch.float32)
  return Work(search, batch_size)
