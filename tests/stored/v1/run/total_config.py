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
            'cfg_type': 'BaseEnvManagerDict',
            'type': 'base'
        },
        'stop_value': float("inf"),
        'n_evaluator_episode': 2,
        'library': 'gymnasium',
        'make_kwargs': {
            'continuous': False,
            'garbage': None
        },
        'envpool': False,
        'collector_wrapper': None,
        'type': 'trex_gym',
        'env_id': 'tests.support:Point-v0',
        'collector_env_num': 4,
        'evaluator_env_num': 2
    },
    'policy': {
        'model': {
            'obs_shape': 2,
            'action_shape': 2,
            'encoder_hidden_size_list': [4],
            'actor_head_hidden_size': 4,
            'critic_head_hidden_size': 4
        },
        'learn': {
            'learner': {
                'train_iterations': 1000000000,
                'dataloader': {
                    'num_workers': 0
                },
                'log_policy': True,
                'hook': {
                    'load_ckpt_before_run': '',
                    'log_show_after_iter': 100,
                    'save_ckpt_after_iter': 10000,
                    'save_ckpt_after_run': True
                },
                'cfg_type': 'BaseLearnerDict'
            },
            'resume_training': False,
            'epoch_per_collect': 2,
            'batch_size': 32,
            'learning_rate': 0.0003,
            'lr_scheduler': None,
            'value_weight': 0.5,
            'entropy_weight': 0.0,
            'clip_ratio': 0.2,
            'adv_norm': True,
            'value_norm': True,
            'ppo_param_init': True,
            'grad_clip_type': 'clip_norm',
            'grad_clip_value': 0.5,
            'ignore_done': False,
            'update_per_collect': 1
        },
        'collect': {
            'collector': {
                'true_reward': False,
                'bootstrap_time_limits': False,
                'max_env_step': 64,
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
                'eval_freq': 2,
                'render': {
                    'render_freq': -1,
                    'mode': 'train_iter'
                },
                'figure_path': None,
                'cfg_type': 'InteractionSerialEvaluatorDict',
                'stop_value': float("inf"),
                'n_episode': 2
            }
        },
        'other': {
            'replay_buffer': {
                'cfg_type': 'RolloutBufferDict',
                'type': 'trex_rollout',
                'import_names': ['ding_trex'],
                'replay_buffer_size': 1000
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
        'recompute_adv': True,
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
        'ranking': None,
        'pretrained': 'reward_linear',
        'data_path': None,
        'seed': None,
        'clear_buffer_per_iters': 1,
        'target_new_data_count': 1,
        'cfg_type': 'TrexRewardModelDict'
    },
    'exp_name': 'run',
    'seed': 0
}
