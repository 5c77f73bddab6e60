"""The trainer, against gradient descent in NumPy."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pytest

import thimble
from models import linear, make_model, random, run_python

W = random(4, 3)
X = random(8, 4, seed=1)
LABELS = np.arange(8) % 3
EXAMPLES = {"x": X, "labels": LABELS}


def trainer_for(model: bytes = linear(W), **keywords: Any) -> thimble.Trainer:
    options = thimble.TrainingOptions(max_batch=8, **keywords)
    return thimble.Trainer(thimble.compile_training(model, options), threads=1)


def loss_and_gradient(w: Any) -> tuple[float, Any]:
    shares = np.exp(X @ w) / np.exp(X @ w).sum(1, keepdims=True)
    return -np.log(shares[range(8), LABELS]).mean(), X.T @ (shares - np.eye(3)[LABELS]) / 8


def test_steps_follow_sgd_with_momentum(tmp_path: Path) -> None:
    trainer = trainer_for(momentum=0.9)
    w, velocity = W, 0 * W
    for _ in range(3):
        loss, gradient = loss_and_gradient(w)
        assert trainer.evaluate({"x": X}, LABELS).loss == pytest.approx(loss, rel=1e-5)
        assert trainer.step({"x": X}, LABELS, learning_rate=0.5) == pytest.approx(loss, rel=1e-5)
        velocity = 0.9 * velocity + gradient
        w = w - 0.5 * velocity
    assert trainer.steps == 3
    np.testing.assert_allclose(trainer.weight("w"), w, atol=1e-5)
    trainer.save_onnx(tmp_path / "trained.onnx")
    (y,) = onnxruntime.InferenceSession(tmp_path / "trained.onnx").run(None, {"x": X})
    np.testing.assert_allclose(y, X @ w, atol=1e-4)


def test_adamw_on_squared_errors() -> None:
    trainer = trainer_for(loss="mse", optimizer="adamw", weight_decay=0.5)
    loss = trainer.step({"x": X}, np.zeros((8, 3)), learning_rate=0.1)
    assert loss == pytest.approx(np.mean((X @ W) ** 2), rel=1e-5)
    np.testing.assert_allclose(
        trainer.weight("w"), 0.95 * W - 0.1 * np.sign(X.T @ X @ W), atol=1e-5
    )


def test_an_exported_step_accumulates(tmp_path: Path) -> None:
    thimble.export_training(
        linear(W), tmp_path, thimble.TrainingOptions(max_batch=5, accumulates=True)
    )
    step = thimble.TrainingExecutable.load(tmp_path)
    assert ([port.name for port in step.parameters], step.max_batch) == (["w"], 5)
    trainer = thimble.Trainer(step)
    trainer.step_accumulated(
        [({"x": X[:5]}, LABELS[:5]), ({"x": X[5:]}, LABELS[5:])], learning_rate=1
    )
    np.testing.assert_allclose(trainer.weight("w"), W - loss_and_gradient(W)[1], atol=1e-5)


def test_bad_input_raises_and_changes_nothing() -> None:
    trainer = trainer_for()
    for inputs, labels in [({"x": X}, LABELS + 1), ({"x": X}, None), ({"z": X}, LABELS)]:
        with pytest.raises(RuntimeError):
            trainer.step(inputs, labels)
    np.testing.assert_array_equal(trainer.weight("w"), W)
    with pytest.raises(ValueError, match="'sgd', 'adamw'"):
        trainer_for(optimizer="adam")


def test_fit_reports_its_progress(tmp_path: Path) -> None:
    np.savez(tmp_path / "data.npz", x=X, labels=LABELS)
    seen: list[thimble.Progress] = []
    trainer = trainer_for()
    score = trainer.fit(
        tmp_path / "data.npz", epochs=2, learning_rate=1, held_out=EXAMPLES, on_step=seen.append
    )
    first, gradient = loss_and_gradient(W)
    second = loss_and_gradient(W - gradient)[0]
    assert [progress.loss for progress in seen] == pytest.approx([first, second], rel=1e-5)
    assert score is not None
    assert score.accuracy == np.mean((X @ trainer.weight("w")).argmax(1) == LABELS)


def test_a_callback_that_raises_stops_with_a_checkpoint(tmp_path: Path) -> None:
    trainer, resumed, whole = trainer_for(), trainer_for(), trainer_for()

    def stop(progress: thimble.Progress) -> None:
        if trainer.steps == progress.step == 3:
            raise KeyError("enough")

    with pytest.raises(KeyError, match="enough"):
        trainer.fit(EXAMPLES, batch=2, steps=9, checkpoint=tmp_path, on_step=stop)
    assert trainer.steps == 3
    resumed.fit(EXAMPLES, batch=2, steps=9, checkpoint=tmp_path, existing="resume")
    whole.fit(EXAMPLES, batch=2, steps=9)
    np.testing.assert_array_equal(resumed.weight("w"), whole.weight("w"))


def test_ctrl_c_interrupts_fit(tmp_path: Path) -> None:
    (tmp_path / "model.onnx").write_bytes(linear(W))
    code = """
        import os, signal, sys, threading
        import numpy as np
        import thimble

        signal.signal(signal.SIGINT, signal.default_int_handler)
        step = thimble.compile_training(sys.argv[1], thimble.TrainingOptions(max_batch=8))
        trainer = thimble.Trainer(step)
        examples = {"x": np.ones((8, 4), np.float32), "labels": np.zeros(8, np.int64)}
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            trainer.fit(examples, steps=10**9, checkpoint=sys.argv[2])
        except KeyboardInterrupt:
            other = thimble.Trainer(step)
            other.load_checkpoint(sys.argv[2])
            print(0 < other.steps == trainer.steps)
            print(trainer.step({"x": examples["x"]}, [0] * 8) >= 0)
    """
    assert run_python(code, tmp_path / "model.onnx", tmp_path / "checkpoint") == "True\nTrue"


def test_swaps_move_tensors_and_keep_the_result() -> None:
    deep = make_model(
        """g (float[batch, 4] x) => (float[batch, 3] y) {
            a = MatMul(x, u) b = Tanh(a) c = MatMul(b, v) d = Tanh(c) y = MatMul(d, w)
        }""",
        u=random(4, 4, seed=2),
        v=random(4, 4, seed=3),
        w=W,
    )
    swap = thimble.SwapOptions(types=["Tanh"], trigger="direct-order")
    options = thimble.TrainingOptions(max_batch=8, swap=swap)
    assert thimble.plan_training_memory(deep, options).bytes_written > 0
    plain, swapping = trainer_for(deep), trainer_for(deep, swap=swap)
    for trainer in (plain, swapping):
        trainer.step({"x": X}, LABELS, learning_rate=1)
    np.testing.assert_allclose(swapping.weight("u"), plain.weight("u"), atol=1e-6)
    with pytest.raises(ValueError, match="Conv"):
        thimble.compile(deep, thimble.CompileOptions(swap=thimble.SwapOptions(types=["Conv"])))
