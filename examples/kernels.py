"""Two kernels as a user would write them: a particle of a swarm, and a search on bits."""

import jax
import jax.numpy as jnp

import jbea


@jbea.pytree
class Particle:
    """A particle whose two attractors lie at 0. Its state is its position and its velocity."""

    inertia: float = 0.7298
    pull: float = 1.496

    def init(self, position, key):
        return position

    def step(self, state, key):
        x, velocity = state
        velocity = self.inertia * velocity - self.pull * jax.random.uniform(key, (2,)).sum() * x
        return jnp.stack([x + velocity, velocity])


@jbea.pytree
class OnePlusOne:
    """Flips each of n bits with the chance `rate` / n, and keeps a child with no fewer ones."""

    rate: float = 1.0

    def init(self, position, key):
        return position

    def step(self, bits, key):
        child = bits ^ jax.random.bernoulli(key, self.rate / len(bits), bits.shape)
        return jnp.where(child.sum() >= bits.sum(), child, bits)


def random_bits(key):
    return jax.random.bernoulli(key, 0.5, (20,))


def solved(bits):
    return bits.all()
