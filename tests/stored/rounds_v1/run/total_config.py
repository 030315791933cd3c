exp_config = {
    'env': {
        'manager': {
            'episode_num': float("inf"),
            'max_retry': 1,
            'retry_type': 'reset',
            'auto_reset': True,
            'step_timeout': None,
            'reset_timeout': None,
            'retry_waiting_time': 0.1,
            'workers': 1,
            'cfg_type': 'VectorEnvManagerDict',
            'type': 'trex',
            'import_names': ['ding_trex']
        },
        'stop_value': float("inf"),
        'n_evaluator_episode': 1,
        'library': 'gym',
        'make_kwargs': {},
        'envpool': False,
        'collector_wrapper': None,
        'headless_wrapper': None,
        'type': 'trex_gym',
        'import_names': ['ding_trex'],
        'evaluator_env_num': 1,
        'collector_env_num': 2,
        'env_id': 'CartPole-v1'
    },
    'policy': {
        'model': {
            'obs_shape': 4,
            'action_shape': 2,
            'action_space': 'discrete',
            'type': 'trex_vac',
            'import_names': ['ding_trex'],
            'hidden_sizes': [8]
        },
        'learn': {
            'learner': {
                'train_iterations': 1000000000,
                'dataloader': {
                    'num_workers': 0
                },
                'log_policy': False,
                'hook': {
                    'load_ckpt_before_run': '',
                    'log_show_after_iter': 320,
                    'save_ckpt_after_iter': 10000,
                    'save_ckpt_after_run': True
                },
                'cfg_type': 'BaseLearnerDict'
            },
            'resume_training': False,
            'epoch_per_collect': 4,
            'batch_size': 32,
            'learning_rate': 0.002,
            'lr_scheduler': {
                'epoch_num': float("inf"),
                'min_lr_lambda': 0.02
            },
            'value_weight': 1.0,
            'entropy_weight': 0.01,
            'clip_ratio': 0.2,
            'adv_norm': True,
            'value_norm': False,
            'ppo_param_init': False,
            'grad_clip_type': 'clip_norm',
            'grad_clip_value': 0.5,
            'ignore_done': False,
            'update_per_collect': 1
        },
        'collect': {
            'collector': {
                'true_reward': False,
                'bootstrap_time_limits': True,
                'steady_values': True,
                'return_steps': 1,
                'max_env_step': 256,
                'snapshots': [],
                'transform_obs': False,
                'cfg_type': 'BatchedCollectorDict',
                'type': 'trex',
                'import_names': ['ding_trex']
            },
            'unroll_len': 1,
            'discount_factor': 0.99,
            'gae_lambda': 0.95,
            'n_sample': 64
        },
        'eval': {
            'evaluator': {
                'eval_freq': 1000000000,
                'render': {
                    'render_freq': -1,
                    'mode': 'train_iter'
                },
                'figure_path': None,
                'cfg_type': 'InteractionSerialEvaluatorDict',
                'stop_value': float("inf"),
                'n_episode': 1
            }
        },
        'other': {
            'replay_buffer': {
                'cfg_type': 'RolloutBufferDict',
                'type': 'trex_rollout',
                'import_names': ['ding_trex']
            },
            'commander': {
                'cfg_type': 'BaseSerialCommanderDict'
            }
        },
        'on_policy': True,
        'cuda': False,
        'multi_gpu': False,
        'bp_update_sync': True,
        'traj_len_inf': False,
        'type': 'ppo_command',
        'priority': False,
        'priority_IS_weight': False,
        'recompute_adv': False,
        'action_space': 'discrete',
        'nstep_return': False,
        'multi_agent': False,
        'transition_with_policy_data': True,
        'cfg_type': 'PPOCommandModePolicyDict'
    },
    'reward_model': {
        'type': 'trex',
        'reward_form': 'auto',
        'ensemble_size': 5,
        'cuda': None,
        'feature_names': None,
        'ignore': (),
        'discount': None,
        'learning_rate': 1e-05,
        'update_per_collect': 100,
        'num_trajs': 0,
        'num_snippets': 6000,
        'min_snippet_length': 30,
        'max_snippet_length': 100,
        'batch_size': None,
        'hidden_sizes': (64, 64),
        'weight_decay': 0.0,
        'mask': (),
        'demos': None,
        'columns': None,
        'step_limit': None,
        'ranking': None,
        'pretrained': None,
        'data_path': None,
        'seed': None,
        'allow_chance': False,
        'allow_mismatch': False,
        'action_penalty': None,
        'judge': 'true_return',
        'comparisons': 12,
        'judge_mistakes': 0.0,
        'judge_port': 0,
        'clear_buffer_per_iters': 1,
        'target_new_data_count': 1,
        'cfg_type': 'TrexRewardModelDict'
    },
    'exp_name': 'run',
    'seed': 1
}
