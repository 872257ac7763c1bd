//! Refusing data that was read, but does not suit its use.

pub(crate) type Result<T, E = refrain_data::Error> = std::result::Result<T, E>;

macro_rules! unfit {
    ($($message:tt)+) => {
        refrain_data::Error::Unfit(format!($($message)+))
    };
}

macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        ($holds).then_some(()).ok_or_else(|| $crate::error::unfit!($($message)+))?
    };
}

pub(crate) use ensure;
pub(crate) use unfit;
