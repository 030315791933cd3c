"""The key to the formula that `Reward.explain` prints. The report and the ranking page show it."""

FORMULA_LEGEND: dict[str, str] = {
    "expression": "A quantity that is computed from the features of an observation.",
    "weight": "The factor on the expression: the reward is the sum of weight times expression over all rows.",
    "share": "The row's part in the variation of the predicted return between episodes.",
    "step": "The expression is evaluated after every step.",
    "potential": "The expression's change over the step is used, so the term rewards progress, not staying in a state.",
    "terminal": "The expression is evaluated once, when the task ends the episode, but not at a time limit.",
    "inclusion probability": "The estimated probability, given the ranking, that the term belongs in the reward.",
    "learned": "The fit selected the term because it helps to predict the ranking.",
    "given": "You specified the term.",
    "heuristic": "A general rule added the term after the fit, so the ranking has not tested it.",
    "progress": "How much of the successful demos' way a state has covered: 0 at their start, and 1 at their goal.",
    "diff(x)": "The change of x over one step.",
    "norm(x, y)": "The length of the vector (x, y), such as a distance or a speed.",
}
"""One sentence for each word of the table: its columns, the term types, the origins and the functions."""
