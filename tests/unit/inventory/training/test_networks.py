import torch

from roundsman.inventory.training.networks import MaskedLSTM

LSTM_SIZE = 16


def test_masked_lstm_matches_torch_lstm_and_resets_at_episode_start():
    lstm = MaskedLSTM(5, LSTM_SIZE, is_recurrent=True)
    reference = torch.nn.LSTM(5, LSTM_SIZE)
    # Torch puts the candidate's rows before the output gate's.
    row_order = torch.arange(4 * LSTM_SIZE).view(4, -1)[[0, 1, 3, 2]].flatten()
    reference.weight_ih_l0.data = lstm.from_input.weight[row_order]
    reference.bias_ih_l0.data = lstm.from_input.bias[row_order]
    reference.weight_hh_l0.data = lstm.from_hidden.weight[row_order]
    reference.bias_hh_l0.data = torch.zeros(4 * LSTM_SIZE)
    sequence = torch.randn(9, 2, 5)
    episode_starts = torch.zeros(9, 2, dtype=torch.bool)
    episode_starts[4, 0] = True

    outputs, _ = lstm(sequence, lstm.create_initial_state(2), episode_starts)

    torch.testing.assert_close(outputs[:, 1], reference(sequence[:, 1])[0])
    torch.testing.assert_close(outputs[4:, 0], reference(sequence[4:, 0])[0])
