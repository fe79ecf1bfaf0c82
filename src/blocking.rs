//! Waiting for async work from the DataFusion hooks that are not async.

use tokio::runtime::{Builder, Handle, RuntimeFlavor};

use crate::error::{Result, error};

pub fn block_on<T: Send>(work: impl Future<Output = Result<T>> + Send) -> Result<T> {
    if let Some(runtime) =
        Handle::try_current().ok().filter(|runtime| runtime.runtime_flavor() == RuntimeFlavor::MultiThread)
    {
        return tokio::task::block_in_place(|| runtime.block_on(work));
    }
    // A runtime with one thread cannot drive the work while that thread waits.
    let on_own_runtime = || Builder::new_multi_thread().enable_all().build()?.block_on(work);
    std::thread::scope(|scope| scope.spawn(on_own_runtime).join())
        .map_err(|_| error!(Engine, "a helper thread panicked"))?
}
